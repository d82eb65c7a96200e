/* Every rank exchanges a short and a long message with every other, and checks what it gets. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kLong = 1 << 19 };

static int value(int from, int to, int index) { return from * 7919 + to * 131 + index; }

static int exchange(int rank, int size, int count) {
  int* out = malloc(sizeof(int) * size * count);
  int* in = calloc((size_t)size * count, sizeof(int));
  int wrong = 0;
  for (int i = 0; i < size * count; ++i) out[i] = value(rank, i / count, i % count);
  MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < size * count; ++i) wrong += in[i] != value(i / count, rank, i % count);
  free(out);
  free(in);
  return wrong;
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int wrong = exchange(rank, size, 1) + exchange(rank, size, kLong);
  if (wrong != 0) fprintf(stderr, "rank %d received %d wrong values\n", rank, wrong);
  MPI_Finalize();
  return wrong != 0;
}
