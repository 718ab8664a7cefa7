// UCX's lowest layer: UCT's active messages, on POSIX shared memory.
//
// `ucx_perftest` is no stand-in, as its UCT tests never read the payload.
#include "loop.h"

#include <ucs/async/async_fwd.h>
#include <uct/api/uct.h>

#define MUST(call) must((call) == UCS_OK, #call)

enum { AM_ID = 1 };

static uct_worker_h worker;
static uct_iface_h interface;
static uct_ep_h endpoint;
// A short message travels inside UCT's queue element, and a longer one in segments.
static size_t short_limit, segment_size;

struct address { char device[256], interface[256]; };
struct piece { const char *bytes; size_t length; };

// UCT hands over every message that has come, so each is copied out and checked here.
static ucs_status_t deliver(void *argument, void *data, size_t length, unsigned flags) {
    (void)argument, (void)flags;
    char *to = inbox.sink + inbox.filled;
    // The sizes that Lapwing copies inline get the same favour here.
    if (length == 8) memcpy(to, data, 8);
    else if (length == 64) memcpy(to, data, 64);
    else memcpy(to, data, length);
    advance(length);
    return UCS_OK;
}

static size_t fill_segment(void *segment, void *argument) {
    const struct piece *piece = argument;
    memcpy(segment, piece->bytes, piece->length);
    return piece->length;
}

static inline void transmit(const uint64_t *message, size_t size) {
    if (size <= short_limit) {
        while (uct_ep_am_short(endpoint, AM_ID, *message, message + 1, size - 8) != UCS_OK)
            uct_worker_progress(worker);
        return;
    }
    for (struct piece piece = {(const char *)message, 0}; size > 0; size -= piece.length) {
        piece.bytes += piece.length;
        piece.length = size < segment_size ? size : segment_size;
        while (uct_ep_am_bcopy(endpoint, AM_ID, fill_segment, &piece, 0) < 0)
            uct_worker_progress(worker);
    }
}

static inline void await(uint64_t count) {
    while (inbox.count < count) uct_worker_progress(worker);
}

static uct_component_h posix_component(void) {
    uct_component_h *all;
    unsigned count;
    MUST(uct_query_components(&all, &count));
    while (count-- > 0) {
        uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
        MUST(uct_component_query(all[count], &attributes));
        if (strcmp(attributes.name, "posix") == 0) return all[count];
    }
    must(false, "finding the posix component");
    return NULL;
}

static void open_interface(void) {
    uct_component_h component = posix_component();
    ucs_async_context_t *async;
    uct_md_config_t *domain_config;
    uct_iface_config_t *interface_config;
    uct_md_h domain;
    uct_iface_attr_t attributes;
    uct_iface_params_t open = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {.tl_name = "posix", .dev_name = "memory"},
    };
    MUST(uct_md_config_read(component, NULL, NULL, &domain_config));
    MUST(uct_md_open(component, "posix", domain_config, &domain));
    MUST(uct_md_iface_config_read(domain, "posix", NULL, NULL, &interface_config));
    MUST(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async));
    // One thread, so no lock.
    MUST(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
    MUST(uct_iface_open(domain, worker, &open, interface_config, &interface));
    MUST(uct_iface_query(interface, &attributes));
    short_limit = attributes.cap.am.max_short;
    // Whole pages, so that no message ends in a scrap.
    segment_size = attributes.cap.am.max_bcopy / 4096 * 4096;
    must(segment_size > 0, "a segment holds a page");
}

static void join(int rank) {
    struct address ours = {0};
    open_interface();
    MUST(uct_iface_set_am_handler(interface, AM_ID, deliver, NULL, 0));
    MUST(uct_iface_get_device_address(interface, (void *)ours.device));
    MUST(uct_iface_get_address(interface, (void *)ours.interface));
    uct_iface_progress_enable(interface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    const struct address *theirs = swap_notes(rank, &ours, sizeof ours);
    uct_ep_params_t connect = {
        .field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                      UCT_EP_PARAM_FIELD_IFACE_ADDR,
        .iface = interface,
        .dev_addr = (const void *)theirs->device,
        .iface_addr = (const void *)theirs->interface,
    };
    MUST(uct_ep_create(&connect, &endpoint));
}

static void leave(void) {
    uct_ep_destroy(endpoint);
    uct_iface_close(interface);
}

int main(int argc, char **argv) { return run(argc, argv); }
