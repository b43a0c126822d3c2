/* The workloads of bench/load, in its order. All ranks work at once, each towards the next. */
enum { ELEMENTS = 1 << 20, ORDER = 128, NONE = 0, LOCKED, FENCED };
static int next, prev;
static double *src, *dst, *local;
static MPI_Win win;
static MPI_Group before, after;
static MPI_Datatype row_part, columns;
static uint32_t seed;
#define D MPI_DOUBLE

static uint32_t draw(void) { return (seed = seed * 1664525 + 1013904223) >> 8; }

static void expect(double got, double want) {
    if (got != want) fprintf(stderr, "the answer is %g, not %g\n", got, want), MPI_Abort(WORLD, 1);
}

static void ping_pong(int n) {
    if (rank % 2 == 0) MPI_Send(src, n, D, rank ^ 1, 0, WORLD);
    MPI_Recv(dst, n, D, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Send(src, n, D, rank ^ 1, 0, WORLD);
}

static void make_window(void) {
    MPI_Win w;
    void *base;
    if (strcmp(flavor, "create") == 0) MPI_Win_create(dst, 4096, 8, MPI_INFO_NULL, WORLD, &w);
    else MPI_Win_allocate(4096, 8, MPI_INFO_NULL, WORLD, &base, &w);
    MPI_Win_free(&w);
}

static void halo(long i) {
    enum { WIDTH = 128 };
    int at = i % 2 * 2 * WIDTH;
    if (i == 0) memset(dst, 0, WIDTH * 8);
    MPI_Put(dst, WIDTH, D, next, at, WIDTH, D, win);
    MPI_Put(dst, WIDTH, D, prev, at + WIDTH, WIDTH, D, win);
    MPI_Win_fence(0, win);
    for (int k = 0; k < WIDTH; k++) dst[k] = (local[at + k] + local[at + WIDTH + k]) / 2 + 1;
    expect(dst[i % WIDTH], i + 1);
}

static void transpose(long i) {
    int rows = ORDER / size, at = i % 2 * ORDER * ORDER, row = i % rows, column = i / rows % rows;
    for (int to = 0; to < size; to++) {
        dst[row * ORDER + to * rows + column] = i + rank;
        MPI_Put(dst + to * rows, 1, row_part, to, at + rank * rows, 1, columns, win);
    }
    MPI_Win_fence(0, win);
    expect(local[at + column * ORDER + next * rows + row], i + next);
}

static void wavefront(void) {
    enum { ROWS = 32, WIDTH = 16 };
    double line[WIDTH + 1];
    for (int k = 0; k <= WIDTH; k++) line[k] = rank * WIDTH + k;
    for (int row = 1; row <= ROWS; row++) {
        double diagonal = line[0];
        line[0] = row;
        if (rank > 0) MPI_Win_post(before, 0, win), MPI_Win_wait(win), line[0] = local[row];
        for (int k = 1; k <= WIDTH; k++) {
            double above = line[k];
            line[k] = line[k - 1] + above - diagonal, diagonal = above;
        }
        dst[0] = line[WIDTH];
        if (next > 0) MPI_Win_start(after, 0, win), MPI_Put(dst, 1, D, next, row, 1, D, win), MPI_Win_complete(win);
    }
    expect(line[WIDTH], ROWS + (rank + 1) * WIDTH);
}

/* MPI has no call that waits for an element, so this polls it. */
static void flag_ping_pong(void) {
    static int64_t flag, one = 1;
    int64_t seen = 0;
    flag++;
    if (rank % 2 == 0) MPI_Accumulate(&one, 1, MPI_INT64_T, rank ^ 1, 0, 1, MPI_INT64_T, MPI_SUM, win), MPI_Win_flush(rank ^ 1, win);
    while (seen < flag) MPI_Fetch_and_op(NULL, &seen, MPI_INT64_T, rank, 0, MPI_NO_OP, win), MPI_Win_flush(rank, win), MPI_Iprobe(0, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Accumulate(&one, 1, MPI_INT64_T, rank ^ 1, 0, 1, MPI_INT64_T, MPI_SUM, win), MPI_Win_flush(rank ^ 1, win);
}

/* A batch lasts until every rank is through. */
#define LOAD(name, epoch, ...)                                              \
    if (regexec(&wanted, label(name), 0, NULL, 0) == 0) {                   \
        memset(local, 0, ELEMENTS * 8);                                     \
        MPI_Barrier(WORLD);                                                 \
        if (epoch == LOCKED) MPI_Win_lock_all(0, win);                      \
        if (epoch == FENCED) MPI_Win_fence(0, win);                         \
        MEASURE(name, 1, __VA_ARGS__; if (i == n - 1) MPI_Barrier(WORLD));  \
        if (epoch == LOCKED) MPI_Win_unlock_all(win);                       \
        if (epoch == FENCED) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);        \
        MPI_Barrier(WORLD);                                                 \
    }
#define IALLREDUCE(count) MPI_Iallreduce(src, dst, count, D, MPI_SUM, WORLD, requests); MPI_Wait(requests, statuses)
#define FLUSH MPI_Win_flush(next, win)
#define PUT(count) MPI_Put(src, count, D, next, 0, count, D, win); FLUSH
#define GET(count) MPI_Get(dst, count, D, next, 0, count, D, win); FLUSH
#define ACC(count) MPI_Accumulate(src, count, D, next, 0, count, D, MPI_SUM, win); FLUSH
#define FETCH_ADD(apart) MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 0, rank * apart, MPI_SUM, win); MPI_Win_flush(0, win)

static void load(void) {
    next = (rank + 1) % size, prev = (rank + size - 1) % size, seed = rank + 1;
    win = open_window(flavor, ELEMENTS * 8, 8, &local);
    src = aligned_alloc(4096, ELEMENTS * 8), dst = aligned_alloc(4096, ELEMENTS * 8);
    for (int k = 0; k < ELEMENTS; k++) src[k] = dst[k] = 1;
    int lengths[1024], starts[1024], picked = 0, rows = ORDER / size;
    for (int k = 0; k < 1024; k++) picked += lengths[k] = 1 + draw() % 3, starts[k] = 8 * k;
    MPI_Datatype face, blocks, column, edge;
    MPI_Type_vector(256, 1, 258, D, &edge), MPI_Type_commit(&edge);
    MPI_Type_create_subarray(3, (int[]){64, 64, 64}, (int[]){64, 64, 2}, (int[]){0, 0, 0}, MPI_ORDER_C, D, &face);
    MPI_Type_indexed(1024, lengths, starts, D, &blocks);
    MPI_Type_vector(rows, rows, ORDER, D, &row_part);
    MPI_Type_vector(rows, 1, ORDER, D, &column);
    MPI_Type_create_hvector(rows, 1, 8, column, &columns);
    MPI_Type_commit(&face), MPI_Type_commit(&blocks), MPI_Type_commit(&row_part), MPI_Type_commit(&columns);
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, &prev, &before), MPI_Group_incl(all, 1, &next, &after);
    MPI_Request requests[128];
    MPI_Status statuses[128];
    int64_t one = 1, old;

    LOAD("Messages64", NONE,
         for (int k = 0; k < 64; k++) MPI_Irecv(dst + k, 1, D, prev, 0, WORLD, requests + k);
         for (int k = 0; k < 64; k++) MPI_Isend(src + k, 1, D, next, 0, WORLD, requests + 64 + k);
         MPI_Waitall(128, requests, statuses));
    LOAD("PingPong1KiB", NONE, ping_pong(128));
    LOAD("PingPong64KiB", NONE, ping_pong(8 << 10));
    LOAD("PingPong8MiB", NONE, ping_pong(ELEMENTS));
    LOAD("Allreduce512B", NONE, MPI_Allreduce(src, dst, 64, D, MPI_SUM, WORLD));
    LOAD("Allreduce128KiB", NONE, MPI_Allreduce(src, dst, 16 << 10, D, MPI_SUM, WORLD));
    LOAD("Allreduce8MiB", NONE, MPI_Allreduce(src, dst, ELEMENTS, D, MPI_SUM, WORLD));
    LOAD("Allgather64KiB", NONE, MPI_Allgather(src, 8 << 10, D, dst, 8 << 10, D, WORLD));
    LOAD("Alltoall64KiB", NONE, MPI_Alltoall(src, 8 << 10, D, dst, 8 << 10, D, WORLD));
    LOAD("Bcast1MiB", NONE, MPI_Bcast(dst, 128 << 10, D, 0, WORLD));
    LOAD("Iallreduce8B", NONE, IALLREDUCE(1));
    LOAD("Iallreduce512B", NONE, IALLREDUCE(64));
    LOAD("Iallreduce128KiB", NONE, IALLREDUCE(16 << 10));
    LOAD("StridedHalo", NONE, MPI_Sendrecv(dst + 1, 1, edge, next, 0, dst, 1, edge, prev, 0, WORLD, statuses));
    LOAD("RGet64", LOCKED,
         for (int k = 0; k < 64; k++) MPI_Rget(dst + k, 1, D, next, 16 * k, 1, D, win, requests + k);
         MPI_Waitall(64, requests, statuses));
    LOAD("AccFace", LOCKED, MPI_Accumulate(src, 8192, D, next, 0, 1, face, MPI_SUM, win); FLUSH);
    LOAD("PutFace", LOCKED, MPI_Put(src, 8192, D, next, 0, 1, face, win); FLUSH);
    LOAD("GetBlocks", LOCKED, MPI_Get(dst, picked, D, next, 0, 1, blocks, win); FLUSH);
    LOAD("Put4KiB", LOCKED, PUT(512));
    LOAD("Put256KiB", LOCKED, PUT(32 << 10));
    LOAD("Put8MiB", LOCKED, PUT(ELEMENTS));
    LOAD("Get4KiB", LOCKED, GET(512));
    LOAD("Get256KiB", LOCKED, GET(32 << 10));
    LOAD("Get8MiB", LOCKED, GET(ELEMENTS));
    LOAD("Acc4KiB", LOCKED, ACC(512));
    LOAD("Acc256KiB", LOCKED, ACC(32 << 10));
    LOAD("Acc8MiB", LOCKED, ACC(ELEMENTS));
    LOAD("FetchAddShared", LOCKED, FETCH_ADD(0));
    LOAD("FetchAddApart", LOCKED, FETCH_ADD(32));
    LOAD("Updates64", LOCKED,
         for (int k = 0; k < 64; k++) MPI_Accumulate(src, 1, D, next, draw() % ELEMENTS, 1, D, MPI_SUM, win);
         FLUSH);
    LOAD("FlagPingPong", LOCKED, flag_ping_pong());
    LOAD("MakeWindow", NONE, make_window());
    LOAD("Halo", FENCED, halo(i));
    LOAD("Transpose", FENCED, transpose(i));
    LOAD("Wavefront", NONE, wavefront());
    MPI_Win_free(&win);
}
#undef D
