//go:build ib

#include "shim.h"

static struct ibv_sge sge(struct rma_piece p) {
	return (struct ibv_sge){.addr = p.addr, .length = p.len, .lkey = p.key};
}

int rma_post(struct ibv_qp *qp, const struct rma_work *work, int n) {
	struct ibv_send_wr wr[RMA_BATCH], *bad;
	struct ibv_sge list[RMA_BATCH][RMA_GATHER];
	for (int i = 0; i < n; i++) {
		const struct rma_work *w = &work[i];
		for (uint32_t j = 0; j < w->count; j++)
			list[i][j] = sge(w->pieces[j]);
		wr[i] = (struct ibv_send_wr){
			.wr_id = w->id,
			.next = i + 1 < n ? &wr[i + 1] : NULL,
			.sg_list = list[i],
			.num_sge = w->count,
			.opcode = w->opcode,
			.send_flags = w->flags,
		};
		if (w->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || w->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
			wr[i].wr.atomic.remote_addr = w->remote;
			wr[i].wr.atomic.rkey = w->key;
			wr[i].wr.atomic.compare_add = w->operand;
			wr[i].wr.atomic.swap = w->swap;
		} else {
			wr[i].wr.rdma.remote_addr = w->remote;
			wr[i].wr.rdma.rkey = w->key;
		}
	}
	return ibv_post_send(qp, wr, &bad);
}

int rma_post_receives(struct ibv_qp *qp, uint64_t id, const struct rma_piece *pieces, int n) {
	struct ibv_recv_wr wr[RMA_BATCH], *bad;
	struct ibv_sge list[RMA_BATCH];
	for (int i = 0; i < n; i++) {
		list[i] = sge(pieces[i]);
		wr[i] = (struct ibv_recv_wr){
			.wr_id = id,
			.next = i + 1 < n ? &wr[i + 1] : NULL,
			.sg_list = &list[i],
			.num_sge = 1,
		};
	}
	return ibv_post_recv(qp, wr, &bad);
}

int rma_poll(struct ibv_cq *cq, struct rma_completion *out, int n) {
	struct ibv_wc wc[RMA_BATCH];
	n = ibv_poll_cq(cq, n, wc);
	for (int i = 0; i < n; i++)
		out[i] = (struct rma_completion){.id = wc[i].wr_id, .status = wc[i].status, .len = wc[i].byte_len};
	return n;
}

int rma_arm(struct ibv_cq *cq) { return ibv_req_notify_cq(cq, 0); }

int rma_take_events(struct ibv_comp_channel *channel) {
	struct ibv_cq *cq = NULL;
	void *context;
	int n = 0;
	while (ibv_get_cq_event(channel, &cq, &context) == 0)
		n++;
	if (n > 0)
		ibv_ack_cq_events(cq, n);
	return n;
}

int rma_take_async_event(struct ibv_context *context, int *port) {
	struct ibv_async_event event;
	if (ibv_get_async_event(context, &event) != 0)
		return -1;
	*port = event.element.port_num;
	ibv_ack_async_event(&event);
	return event.event_type;
}

int rma_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr) {
	return ibv_query_port(context, port, attr);
}

struct ibv_mr *rma_register(struct ibv_pd *pd, uintptr_t addr, size_t len, unsigned access) {
	return ibv_reg_mr(pd, (void *)addr, len, access);
}
