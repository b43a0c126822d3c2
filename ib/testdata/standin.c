// A stand-in for libibverbs, for LD_PRELOAD. Its devices join the threads of one process, and do each piece of work
// inside the call that posts it. $STANDIN is a made-up sysfs, in which a device's folder also has:
//
//   fabric      a number; packets between fabrics are lost
//   unrouted    1: a queue pair cannot be connected to another device
//   grh         1: the port needs the global route header
//   events      a FIFO of ints: asynchronous events, or -1 to make every poll fail
//
// The stand-in writes "timeout", the last one set, and "locked", the bytes that mlx5 would lock.
#define _GNU_SOURCE
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEVICES = 4, OBJECTS = 1 << 16, RECEIVES = 64 };

struct context { struct ibv_context base; int fabric, unrouted, grh, broken; long locked; };
struct channel { struct ibv_comp_channel base; struct cq *cq; };
struct cq { struct ibv_cq base; struct ibv_wc *entries; unsigned head, tail; int armed; long locked; };
struct mr { struct ibv_mr base; unsigned access; };
struct qp {
	struct ibv_qp base;
	int key, global, peer;
	struct { uint64_t id; struct ibv_sge buffer; } receives[RECEIVES];
	unsigned head, tail;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ibv_device devices[DEVICES];
static struct qp *qps[OBJECTS];
static struct mr *mrs[OBJECTS];
static struct cq *cqs[OBJECTS];
static unsigned last_qp, last_mr, last_cq;

static void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked_ = pthread_mutex_lock(&lock)
#define OF(object) ((struct context *)(object)->context)

static int open_file(struct ibv_device *d, const char *name, int flags) {
	char path[4096];
	snprintf(path, sizeof path, "%s/class/infiniband/%s/%s", getenv("STANDIN"), d->name, name);
	return open(path, flags | O_CLOEXEC, 0600);
}

static int read_number(struct ibv_device *d, const char *name) {
	char text[32] = "";
	int fd = open_file(d, name, O_RDONLY);
	if (fd >= 0 && read(fd, text, sizeof text - 1) < 0) abort();
	if (fd >= 0) close(fd);
	return strtol(text, NULL, 0);
}

static void write_number(struct ibv_device *d, const char *name, long n) {
	int fd = open_file(d, name, O_WRONLY | O_CREAT);
	if (fd >= 0) dprintf(fd, "%20ld", n), close(fd);
}

static void charge(struct context *c, long bytes) { write_number(c->base.device, "locked", c->locked += bytes); }

static void notify(struct cq *q) {
	if (q->armed) q->armed = 0, eventfd_write(q->base.channel->fd, 1);
}

static void complete(struct ibv_cq *base, uint64_t id, enum ibv_wc_status status, uint32_t length) {
	struct cq *q = (struct cq *)base;
	if (q->head - q->tail == (unsigned)base->cqe) abort();
	q->entries[q->head++ % base->cqe] = (struct ibv_wc){.wr_id = id, .status = status, .byte_len = length};
	notify(q);
}

static void stop(struct qp *q) {
	for (q->base.state = IBV_QPS_ERR; q->tail != q->head; q->tail++)
		complete(q->base.recv_cq, q->receives[q->tail % RECEIVES].id, IBV_WC_WR_FLUSH_ERR, 0);
}

static int poll_cq(struct ibv_cq *base, int most, struct ibv_wc *out) {
	LOCKED;
	struct cq *q = (struct cq *)base;
	int n = 0;
	for (; n < most && q->tail != q->head; n++) out[n] = q->entries[q->tail++ % base->cqe];
	return OF(base)->broken ? -1 : n;
}

static int arm_cq(struct ibv_cq *base, int solicited) {
	LOCKED;
	((struct cq *)base)->armed = 1;
	return 0;
}

static int post_recv(struct ibv_qp *base, struct ibv_recv_wr *w, struct ibv_recv_wr **bad) {
	LOCKED;
	for (struct qp *q = (struct qp *)base; w; w = w->next, q->head++) {
		if (q->head - q->tail == RECEIVES) return ENOMEM;
		q->receives[q->head % RECEIVES].id = w->wr_id, q->receives[q->head % RECEIVES].buffer = *w->sg_list;
	}
	return 0;
}

static enum ibv_wc_status execute(struct qp *q, struct qp *peer, struct ibv_send_wr *w) {
	int atomic = w->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || w->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	uint64_t remote = atomic ? w->wr.atomic.remote_addr : w->wr.rdma.remote_addr, length = 0;
	if (q->base.state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
	if (!peer || peer->base.state == IBV_QPS_ERR || (OF(&q->base)->grh || OF(&peer->base)->grh) && !q->global ||
	    (q->key ^ peer->key) & 0x7fff || !((q->key | peer->key) & 0x8000))
		return IBV_WC_RETRY_EXC_ERR;
	for (int i = 0; i < w->num_sge; i++) length += w->sg_list[i].length;
	if (w->opcode == IBV_WR_SEND) {
		if (peer->tail == peer->head) return IBV_WC_RNR_RETRY_EXC_ERR;
		remote = peer->receives[peer->tail % RECEIVES].buffer.addr;
	} else {
		uint32_t key = atomic ? w->wr.atomic.rkey : w->wr.rdma.rkey;
		struct mr *m = mrs[key % OBJECTS];
		if (!m || m->base.rkey != key || !(m->access & IBV_ACCESS_REMOTE_READ) || remote < (uint64_t)m->base.addr ||
		    remote + length > (uint64_t)m->base.addr + m->base.length)
			return IBV_WC_REM_ACCESS_ERR;
	}
	for (struct ibv_sge *s = w->sg_list; s < w->sg_list + w->num_sge; remote += s->length, s++)
		if (atomic || w->opcode == IBV_WR_RDMA_READ) memmove((void *)s->addr, (void *)remote, s->length);
		else memmove((void *)remote, (void *)s->addr, s->length);
	uint64_t *word = (uint64_t *)w->wr.atomic.remote_addr;
	if (w->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) *word += w->wr.atomic.compare_add;
	if (w->opcode == IBV_WR_ATOMIC_CMP_AND_SWP && *word == w->wr.atomic.compare_add) *word = w->wr.atomic.swap;
	if (w->opcode == IBV_WR_SEND) complete(peer->base.recv_cq, peer->receives[peer->tail++ % RECEIVES].id, IBV_WC_SUCCESS, length);
	return IBV_WC_SUCCESS;
}

static int post_send(struct ibv_qp *base, struct ibv_send_wr *w, struct ibv_send_wr **bad) {
	LOCKED;
	struct qp *q = (struct qp *)base, *peer = qps[q->peer];
	for (; w && (!peer || OF(&peer->base)->fabric == OF(base)->fabric); w = w->next) {
		enum ibv_wc_status status = execute(q, peer, w);
		if (status != IBV_WC_SUCCESS || w->send_flags & IBV_SEND_SIGNALED) complete(base->send_cq, w->wr_id, status, 0);
		if (status != IBV_WC_SUCCESS) stop(q);
	}
	return 0;
}

int ibv_fork_init(void) { return 0; }

struct ibv_device **ibv_get_device_list(int *n) {
	LOCKED;
	struct ibv_device **list = calloc(DEVICES + 1, sizeof *list);
	for (*n = 0; *n < DEVICES; ++*n) list[*n] = &devices[*n], memcpy(devices[*n].name, (char[]){'c', 'a', 'r', 'd', '0' + *n}, 5);
	return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }
const char *ibv_get_device_name(struct ibv_device *d) { return d->name; }

struct ibv_context *ibv_open_device(struct ibv_device *d) {
	struct context *c = malloc(sizeof *c);
	*c = (struct context){
		{.device = d, .async_fd = open_file(d, "events", O_RDWR),
		 .ops = {.poll_cq = poll_cq, .req_notify_cq = arm_cq, .post_send = post_send, .post_recv = post_recv}},
		read_number(d, "fabric"), read_number(d, "unrouted"), read_number(d, "grh")};
	return &c->base;
}

int ibv_close_device(struct ibv_context *c) { return close(c->async_fd), free(c), 0; }

int ibv_get_async_event(struct ibv_context *c, struct ibv_async_event *event) {
	int type;
	while (read(c->async_fd, &type, sizeof type) == sizeof type) {
		if (type >= 0) return *event = (struct ibv_async_event){.element.port_num = 1, .event_type = type}, 0;
		LOCKED;
		((struct context *)c)->broken = 1;
		for (int i = 0; i < OBJECTS; i++)
			if (cqs[i] && cqs[i]->base.context == c) notify(cqs[i]);
	}
	return -1;
}

void ibv_ack_async_event(struct ibv_async_event *event) {}

int ibv_query_device(struct ibv_context *c, struct ibv_device_attr *a) {
	*a = (struct ibv_device_attr){.max_mr_size = -1, .max_qp_wr = 32768, .max_cqe = (1 << 22) - 1, .max_sge = 30, .max_sge_rd = 30,
	                              .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16, .atomic_cap = IBV_ATOMIC_HCA};
	return 0;
}

// The header's wrapper passes the whole of today's structure.
int ibv_query_port(struct ibv_context *c, uint8_t port, struct _compat_ibv_port_attr *a) {
	*(struct ibv_port_attr *)a = (struct ibv_port_attr){.lid = 1 + (c->device - devices), .active_mtu = IBV_MTU_4096, .max_msg_sz = 1 << 30,
	                                                    .flags = ((struct context *)c)->grh ? IBV_QPF_GRH_REQUIRED : 0};
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *c) {
	struct ibv_pd *pd = calloc(1, sizeof *pd);
	return pd->context = c, pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd) { return free(pd), 0; }

// in_a_file reports whether an address lies in a mapping of a file under $STANDIN, which the kernel would not pin.
static int in_a_file(uintptr_t address) {
	char line[4096];
	uintptr_t low, high;
	int found = 0;
	FILE *maps = fopen("/proc/self/maps", "re");
	while (fgets(line, sizeof line, maps))
		found |= sscanf(line, "%lx-%lx", &low, &high) == 2 && low <= address && address < high && strstr(line, getenv("STANDIN"));
	return fclose(maps), found;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access) {
	if (in_a_file((uintptr_t)address)) return errno = EFAULT, NULL;
	LOCKED;
	struct mr *m = malloc(sizeof *m);
	while (mrs[++last_mr % OBJECTS]) {}
	*m = (struct mr){{.context = pd->context, .addr = address, .length = length, .lkey = last_mr, .rkey = last_mr}, access};
	charge(OF(pd), length);
	return &(mrs[last_mr % OBJECTS] = m)->base;
}

int ibv_dereg_mr(struct ibv_mr *m) {
	LOCKED;
	charge(OF(m), -m->length);
	return mrs[m->rkey % OBJECTS] = NULL, free(m), 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *c) {
	struct channel *channel = malloc(sizeof *channel);
	*channel = (struct channel){{.context = c, .fd = eventfd(0, EFD_CLOEXEC)}};
	return &channel->base;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return close(channel->fd), free(channel), 0; }

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context) {
	*cq = &((struct channel *)channel)->cq->base;
	return eventfd_read(channel->fd, &(eventfd_t){0});
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned n) {}

struct ibv_cq *ibv_create_cq(struct ibv_context *c, int size, void *context, struct ibv_comp_channel *channel, int vector) {
	LOCKED;
	struct cq *q = malloc(sizeof *q);
	int rounded = 1;
	while (rounded < size + 1) rounded *= 2;
	while (cqs[++last_cq % OBJECTS]) {}
	*q = (struct cq){{.context = c, .channel = channel, .cqe = rounded, .handle = last_cq % OBJECTS}, calloc(rounded, sizeof(struct ibv_wc)), .locked = 64L * rounded};
	charge((struct context *)c, q->locked);
	return &(((struct channel *)channel)->cq = cqs[q->base.handle] = q)->base;
}

int ibv_destroy_cq(struct ibv_cq *base) {
	LOCKED;
	struct cq *q = (struct cq *)base;
	charge(OF(base), -q->locked);
	return cqs[base->handle] = NULL, free(q->entries), free(q), 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *a) {
	LOCKED;
	struct qp *q = malloc(sizeof *q);
	while (qps[++last_qp % OBJECTS]) {}
	*q = (struct qp){{.context = pd->context, .send_cq = a->send_cq, .recv_cq = a->recv_cq, .qp_num = last_qp % OBJECTS}};
	return &(qps[q->base.qp_num] = q)->base;
}

int ibv_modify_qp(struct ibv_qp *base, struct ibv_qp_attr *a, int mask) {
	LOCKED;
	struct qp *q = (struct qp *)base;
	char name[64];
	snprintf(name, sizeof name, "ports/1/pkeys/%d", a->pkey_index);
	if (mask & IBV_QP_PKEY_INDEX) q->key = read_number(base->context->device, name);
	if (mask & IBV_QP_AV && OF(base)->unrouted && a->dest_qp_num != base->qp_num) return ENETUNREACH;
	if (mask & IBV_QP_AV) q->global = a->ah_attr.is_global, q->peer = a->dest_qp_num;
	if (mask & IBV_QP_TIMEOUT) write_number(base->context->device, "timeout", a->timeout);
	if ((base->state = a->qp_state) == IBV_QPS_ERR) stop(q);
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *q) {
	LOCKED;
	return qps[q->qp_num] = NULL, free(q), 0;
}
