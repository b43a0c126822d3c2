// Batches of work and of completions, as flat arrays with no pointers, so that one call from Go
// moves many.

#include <infiniband/verbs.h>

enum { RMA_BATCH = 32, RMA_GATHER = 8 };

struct rma_piece {
	uint64_t addr;
	uint32_t len, key;
};

struct rma_work {
	uint64_t id, remote, operand, swap;
	uint32_t opcode, flags, key, count;
	struct rma_piece pieces[RMA_GATHER];
};

struct rma_completion {
	uint64_t id;
	uint32_t status, len;
};

// These three take at most RMA_BATCH items. Posting returns an errno; polling a count, or -1.
int rma_post(struct ibv_qp *qp, const struct rma_work *work, int n);
int rma_post_receives(struct ibv_qp *qp, uint64_t id, const struct rma_piece *pieces, int n);
int rma_poll(struct ibv_cq *cq, struct rma_completion *out, int n);

int rma_arm(struct ibv_cq *cq);
// rma_take_events acknowledges the events on a non-blocking channel, and returns their number.
int rma_take_events(struct ibv_comp_channel *channel);
// rma_take_async_event acknowledges an event of a non-blocking context, and returns its type, or -1.
int rma_take_async_event(struct ibv_context *context, int *port);
int rma_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
struct ibv_mr *rma_register(struct ibv_pd *pd, uintptr_t addr, size_t len, unsigned access);
