// Collectives. Each rank counts the bytes that any algorithm would have to bring to it.
#include <time.h>
#include <unistd.h>

#include "support.h"

// Unlike MPI_Wtime, this clock is the same for all ranks on one machine.
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

void barrier(void) {
    for (int late = 0; late < RANKS; late++) {
        if (rank == late) usleep(30000);
        double entered = now();
        MPI_Barrier(WORLD);
        double released = now();
        MPI_Bcast(&entered, 1, MPI_DOUBLE, late, WORLD);
        CHECK(released >= entered);
    }
}

void broadcast(void) {
    BOTH_SIZES(size) {
        for (int root = 0; root < RANKS; root++) {
            void *bytes = rank == root ? pattern(root, size) : allocate(size);
            MPI_Bcast(bytes, size, MPI_BYTE, root, WORLD);
            CHECK(is_pattern(bytes, root, size));
            if (rank != root) payload += size;
        }
    }
}

void allreduce(void) {
    BOTH_SIZES(count) {
        int *terms = allocate(count * sizeof *terms), *sums = allocate(count * sizeof *sums);
        for (int i = 0; i < count; i++) terms[i] = (i + 1) << rank;
        MPI_Allreduce(terms, sums, count, MPI_INT, MPI_SUM, WORLD);
        for (int i = 0; i < count; i++) CHECK(sums[i] == (i + 1) * ((1 << RANKS) - 1));
        payload += count * sizeof *sums;
    }
}

void all_to_all(void) {
    BOTH_SIZES(size) {
        uint8_t *in = allocate(RANKS * size);
        MPI_Alltoall(pattern(rank, RANKS * size), size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
        for (int from = 0; from < RANKS; from++) {
            uint8_t *theirs = pattern(from, RANKS * size);
            for (int i = 0; i < size; i++) CHECK(in[from * size + i] == theirs[rank * size + i]);
        }
        payload += (RANKS - 1) * size;
    }
}
