// UCX's protocol layer: UCP's tagged messages, on shared memory.
#include "loop.h"

#include <ucp/api/ucp.h>

#define MUST(call) must((call) == UCS_OK, #call)

// More receives are posted than one call of progress can fill, as a message that finds none is
// copied twice.
enum { TAG = 1, POSTED = 64 };

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static uint64_t posted;

// Messages end in order, each before the next begins, so they can share the sink.
static void deliver(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                    void *argument) {
    (void)argument;
    must(status == UCS_OK && info->length == inbox.size, "a receive");
    check(inbox.sink);
    ucp_request_free(request);
}

// Naming the type of memory spares UCP a look-up.
static const ucp_request_param_t SEND = {
    .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
    .memory_type = UCS_MEMORY_TYPE_HOST,
};
static const ucp_request_param_t RECEIVE = {
    .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_CALLBACK |
                    UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
    .memory_type = UCS_MEMORY_TYPE_HOST,
    .cb.recv = deliver,
};

static inline void finish(ucs_status_ptr_t request) {
    if (request == NULL) return;
    must(!UCS_PTR_IS_ERR(request), "starting a request");
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
    MUST(ucp_request_check_status(request));
    ucp_request_free(request);
}

static inline void transmit(const uint64_t *message, size_t size) {
    finish(ucp_tag_send_nbx(endpoint, message, size, TAG, &SEND));
}

static inline void await(uint64_t count) {
    for (; posted < inbox.count + POSTED && posted < inbox.expected; posted++) {
        void *request = ucp_tag_recv_nbx(worker, inbox.sink, inbox.size, TAG, -1, &RECEIVE);
        must(UCS_PTR_IS_PTR(request), "posting a receive");
    }
    while (inbox.count < count) ucp_worker_progress(worker);
}

static void join(int rank) {
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    // One thread, so no lock.
    ucp_worker_params_t single = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
        .thread_mode = UCS_THREAD_MODE_SINGLE,
    };
    ucp_config_t *config;
    ucp_address_t *address;
    size_t length;
    MUST(ucp_config_read(NULL, NULL, &config));
    // No network is opened. CMA lets a long message cross in one copy.
    MUST(ucp_config_modify(config, "TLS", "posix,cma"));
    MUST(ucp_init(&features, config, &context));
    ucp_config_release(config);
    MUST(ucp_worker_create(context, &single, &worker));
    MUST(ucp_worker_get_address(worker, &address, &length));
    ucp_ep_params_t connect = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = swap_notes(rank, address, length),
    };
    ucp_worker_release_address(worker, address);
    MUST(ucp_ep_create(worker, &connect, &endpoint));
}

static void leave(void) {
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

int main(int argc, char **argv) { return run(argc, argv); }
