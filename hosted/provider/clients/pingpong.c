// An MPI ping-pong between two ranks. Each line has a size in bytes, and the one-way time in µs.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static char in[1 << 20], out[sizeof in];

static void bounce(int rank, int size, int rounds) {
    for (int i = 0; i < rounds; i++) {
        if (rank == 0) MPI_Send(out, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(in, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    const struct {
        int size, rounds;
    } cases[] = {{8, 100000}, {4096, 30000}, {sizeof in, 500}};
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2) MPI_Abort(MPI_COMM_WORLD, 2);

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        int size = cases[i].size, rounds = cases[i].rounds;
        memset(out, (int)i + 1, size);
        bounce(rank, size, rounds / 10);
        double start = MPI_Wtime();
        bounce(rank, size, rounds);
        double seconds = MPI_Wtime() - start;
        if (memcmp(in, out, size) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
        if (rank == 0) printf("%d %.4f\n", size, seconds / rounds / 2 * 1e6);
    }
    return MPI_Finalize();
}
