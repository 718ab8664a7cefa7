// libfabric's shm provider: untagged messages, which need no matching, on a reliable endpoint.
#include "loop.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#define MUST(call) must((call) == 0, #call)

// A message that finds no receive is copied twice, so many are posted. One call can fill them all,
// so each has a sink of its own, and together those fit the first-level cache.
enum { MOST_POSTED = 512, SINKS = 32 << 10, BATCH = 64 };

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t peer;
static size_t inject_limit;
static bool is_sending;
// The sinks that are not posted.
static void *spare[MOST_POSTED];
static size_t spares;

// The context of a receive is its sink. A send has none.
static inline void progress(void) {
    struct fi_cq_entry done[BATCH];
    const ssize_t count = fi_cq_read(queue, done, BATCH);
    must(count >= 0 || count == -FI_EAGAIN, "fi_cq_read");
    for (ssize_t n = 0; n < count; n++) {
        if (done[n].op_context == NULL) is_sending = false;
        else check(spare[spares++] = done[n].op_context);
    }
}

// An injected message needs no completion.
static inline void transmit(const uint64_t *message, size_t size) {
    is_sending = size > inject_limit;
    for (;;) {
        const ssize_t status = is_sending ? fi_send(endpoint, message, size, NULL, peer, NULL)
                                          : fi_inject(endpoint, message, size, peer);
        if (status == 0) break;
        must(status == -FI_EAGAIN, "a send");
        progress();
    }
    while (is_sending) progress();
}

static inline void await(uint64_t count) {
    while (inbox.count < count) {
        while (spares > 0) {
            void *sink = spare[--spares];
            MUST(fi_recv(endpoint, sink, inbox.size, NULL, FI_ADDR_UNSPEC, sink));
        }
        progress();
    }
}

static struct fi_info *find_provider(void) {
    struct fi_info *hints = fi_allocinfo(), *info;
    must(hints != NULL, "fi_allocinfo");
    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("shm");
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    // One thread, so no lock.
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    fi_freeinfo(hints);
    return info;
}

static void join(int rank) {
    struct fi_info *info = find_provider();
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = 2};
    struct fi_cq_attr polled = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE};
    char name[256];
    size_t length = sizeof name;
    MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
    MUST(fi_domain(fabric, info, &domain, NULL));
    MUST(fi_av_open(domain, &table, &addresses, NULL));
    MUST(fi_cq_open(domain, &polled, &queue, NULL));
    MUST(fi_endpoint(domain, info, &endpoint, NULL));
    MUST(fi_ep_bind(endpoint, &addresses->fid, 0));
    MUST(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV));
    MUST(fi_enable(endpoint));
    MUST(fi_getname(&endpoint->fid, name, &length));
    const void *theirs = swap_notes(rank, name, length);
    must(fi_av_insert(addresses, theirs, 1, &peer, 0, NULL) == 1, "fi_av_insert");
    inject_limit = info->tx_attr->inject_size;

    char *sinks = map(SINKS + inbox.size, MAP_PRIVATE);
    for (; spares < MOST_POSTED && spares * inbox.size < SINKS; spares++)
        spare[spares] = sinks + spares * inbox.size;
}

// This removes the endpoint's file from /dev/shm.
static void leave(void) { MUST(fi_close(&endpoint->fid)); }

int main(int argc, char **argv) { return run(argc, argv); }
