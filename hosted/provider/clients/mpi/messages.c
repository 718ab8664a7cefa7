// Point-to-point messages. Most go round the ring, so that each rank sends and receives.
#include "support.h"

void every_size(void) {
    int sizes[] = {0,     1,         7,     8,         255,       1472,  4095,    4096,
                   4097,  EAGER - 1, EAGER, EAGER + 1, 2 * EAGER, 65537, 1 << 20, 16 << 20};
    for (int i = 0; i < (int)COUNT(sizes); i++) {
        int size = sizes[i];
        uint8_t *out = pattern(i * RANKS + rank, size);
        uint8_t *expected = allocate(size + 8), *unexpected = allocate(size + 8);
        MPI_Request receive;
        MPI_Status status;

        MPI_Irecv(expected, size + 8, MPI_BYTE, left, i, WORLD, &receive);
        MPI_Barrier(WORLD);
        finish(start_send(out, size, right, i));
        MPI_Wait(&receive, &status);
        CHECK(describes(&status, left, i, size));
        CHECK(is_pattern(expected, i * RANKS + left, size) && untouched(expected + size, 8));

        MPI_Request send = start_send(out, size, left, i);
        MPI_Probe(right, i, WORLD, &status);
        MPI_Recv(unexpected, size + 8, MPI_BYTE, right, i, WORLD, &status);
        finish(send);
        CHECK(describes(&status, right, i, size));
        CHECK(is_pattern(unexpected, i * RANKS + right, size) && untouched(unexpected + size, 8));
    }
}

static int mixed_size(int index) { return index % 5 == 0 ? 3 * EAGER + index : index; }

// Whatever their sizes and tags, the messages of one sender must match in order.
void wildcards(void) {
    enum { EACH = 40, ROOM = 4 * EAGER };
    for (int any_tag = 0; any_tag < 2; any_tag++) {
        MPI_Request sends[EACH];
        int next[RANKS] = {0};
        for (int i = 0; rank > 0 && i < EACH; i++) {
            void *out = pattern(rank * EACH + i, mixed_size(i));
            sends[i] = start_send(out, mixed_size(i), 0, any_tag * (EACH - i));
        }
        for (int i = 0; rank > 0 && i < EACH; i++) finish(sends[i]);
        for (int taken = 0; rank == 0 && taken < (RANKS - 1) * EACH; taken++) {
            void *in = allocate(ROOM);
            MPI_Status status;
            MPI_Recv(in, ROOM, MPI_BYTE, MPI_ANY_SOURCE, any_tag ? MPI_ANY_TAG : 0, WORLD, &status);
            int source = status.MPI_SOURCE;
            CHECK(source > 0 && source < RANKS);
            int i = next[source]++;
            CHECK(describes(&status, source, any_tag * (EACH - i), mixed_size(i)));
            CHECK(is_pattern(in, source * EACH + i, mixed_size(i)));
        }
        MPI_Barrier(WORLD);
    }
}

void probes(void) {
    BOTH_SIZES(size) {
        MPI_Status status;
        MPI_Message claimed;
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
        CHECK(!found);
        MPI_Barrier(WORLD);
        MPI_Request first = start_send(pattern(rank, size), size, right, 1);
        MPI_Request second = start_send(pattern(rank + RANKS, size - 1), size - 1, right, 1);
        while (!found) MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, &status);
        CHECK(describes(&status, left, 1, size));
        MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &claimed, &status);
        CHECK(describes(&status, left, 1, size));

        // The first is claimed, so only the second can be seen.
        void *in = allocate(size);
        MPI_Probe(left, 1, WORLD, &status);
        CHECK(describes(&status, left, 1, size - 1));
        MPI_Recv(in, size, MPI_BYTE, left, 1, WORLD, &status);
        CHECK(is_pattern(in, left + RANKS, size - 1));
        MPI_Mrecv(in, size, MPI_BYTE, &claimed, &status);
        CHECK(describes(&status, left, 1, size) && is_pattern(in, left, size));
        finish(first);
        finish(second);
    }
}

void many_outstanding(void) {
    enum { MANY = 500 };
    MPI_Request receives[MANY], sends[MANY];
    void *in[MANY];
    for (int i = MANY; i-- > 0;) {
        in[i] = allocate(mixed_size(i));
        MPI_Irecv(in[i], mixed_size(i), MPI_BYTE, left, i, WORLD, &receives[i]);
    }
    for (int i = 0; i < MANY; i++) {
        sends[i] = start_send(pattern(rank * MANY + i, mixed_size(i)), mixed_size(i), right, i);
    }
    for (int taken = 0, i; taken < MANY; taken++) {
        MPI_Status status;
        MPI_Waitany(MANY, receives, &i, &status);
        CHECK(describes(&status, left, i, mixed_size(i)));
        CHECK(is_pattern(in[i], left * MANY + i, mixed_size(i)));
    }
    for (int i = 0; i < MANY; i++) finish(sends[i]);
}

// The small messages exceed what a receiver keeps, and must not hold up the big one before them.
void small_behind_big(void) {
    enum { BIG = 8 << 20, MANY = 40000 };
    int other = rank ^ 1;
    if (rank % 2 == 0) {
        int *numbers = allocate(MANY * sizeof *numbers);
        MPI_Request *sends = allocate(MANY * sizeof *sends);
        MPI_Request big = start_send(pattern(rank, BIG), BIG, other, 1);
        for (int i = 0; i < MANY; i++) {
            numbers[i] = i;
            sends[i] = start_send(&numbers[i], sizeof *numbers, other, 2);
        }
        finish(big);
        for (int i = 0; i < MANY; i++) finish(sends[i]);
    } else {
        void *in = allocate(BIG);
        int found;
        MPI_Probe(other, 2, WORLD, MPI_STATUS_IGNORE);
        // This gives the small ones the time to pile up.
        for (double end = MPI_Wtime() + 0.5; MPI_Wtime() < end;) {
            MPI_Iprobe(other, 1, WORLD, &found, MPI_STATUS_IGNORE);
            CHECK(found);
        }
        MPI_Recv(in, BIG, MPI_BYTE, other, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK(is_pattern(in, other, BIG));
        for (int i = 0, number; i < MANY; i++) {
            MPI_Recv(&number, sizeof number, MPI_BYTE, other, 2, WORLD, MPI_STATUS_IGNORE);
            CHECK(number == i);
        }
    }
}

void synchronous(void) {
    BOTH_SIZES(size) {
        void *in = allocate(size), *again = allocate(size), *out = pattern(rank, size);
        MPI_Request request;
        int done;
        MPI_Issend(out, size, MPI_BYTE, right, 1, WORLD, &request);
        MPI_Probe(left, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Barrier(WORLD);
        MPI_Recv(in, size, MPI_BYTE, left, 1, WORLD, MPI_STATUS_IGNORE);
        finish(request);

        MPI_Irecv(again, size, MPI_BYTE, right, 2, WORLD, &request);
        MPI_Ssend(out, size, MPI_BYTE, left, 2, WORLD);
        finish(request);
        CHECK(is_pattern(in, left, size) && is_pattern(again, right, size));
        payload += 2 * size;
    }
}

void cancel(void) {
    void *unused = allocate(SHORT), *in = allocate(SHORT);
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(unused, SHORT, MPI_BYTE, left, 1, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(WORLD);
    request = start_send(pattern(rank, SHORT), SHORT, right, 1);
    MPI_Recv(in, SHORT, MPI_BYTE, left, 1, WORLD, &status);
    finish(request);
    CHECK(is_pattern(in, left, SHORT) && untouched(unused, SHORT));
}

void truncation(void) {
    BOTH_SIZES(size) {
        uint8_t *in = allocate(size);
        int room = size / 2, class;
        MPI_Request send;
        // It is not counted, since a transport need not move what does not fit.
        MPI_Isend(pattern(rank, size), size, MPI_BYTE, right, 1, WORLD, &send);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Error_class(MPI_Recv(in, room, MPI_BYTE, left, 1, WORLD, MPI_STATUS_IGNORE), &class);
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
        finish(send);
        CHECK(class == MPI_ERR_TRUNCATE && untouched(in + room, size - room));
    }
}

// Few blocks fit in a vector of buffers. Many make the library pack them.
void strided(void) {
    int shapes[][2] = {{3, 10}, {3, 50000}, {5000, 24}};
    for (size_t shape = 0; shape < COUNT(shapes); shape++) {
        int blocks = shapes[shape][0], length = shapes[shape][1];
        int out_size = blocks * (length + 3), in_stride = length + 5;
        uint8_t *in = allocate(blocks * in_stride), *theirs = pattern(left, out_size);
        MPI_Datatype from, to;
        MPI_Type_vector(blocks, length, length + 3, MPI_BYTE, &from);
        MPI_Type_vector(blocks, length, in_stride, MPI_BYTE, &to);
        MPI_Type_commit(&from);
        MPI_Type_commit(&to);
        MPI_Sendrecv(pattern(rank, out_size), 1, from, right, 1, in, 1, to, left, 1, WORLD,
                     MPI_STATUS_IGNORE);
        payload += blocks * length;
        for (int i = 0; i < blocks * in_stride; i++) {
            int block = i / in_stride, offset = i % in_stride;
            CHECK(in[i] == (offset < length ? theirs[block * (length + 3) + offset] : GARBAGE));
        }
        MPI_Type_free(&from);
        MPI_Type_free(&to);
    }
}

void to_oneself(void) {
    BOTH_SIZES(size) {
        void *in = allocate(size);
        MPI_Status status;
        MPI_Request send = start_send(pattern(rank, size), size, rank, 1);
        MPI_Recv(in, size, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &status);
        finish(send);
        CHECK(describes(&status, rank, 1, size) && is_pattern(in, rank, size));
    }
}
