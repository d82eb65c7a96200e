/* Passes 8-byte tagged messages between two workers, for callgrind to count the calls: see count-instructions.
 * usage: instructions DEVICE DEVICE BURST. A burst of 0 stands for idle progress calls between connected workers.
 * It uses only UCP's public interface, so it runs on UCX too. */
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <valgrind/callgrind.h>

enum { kMostInBurst = 64, kWarmUp = 512, kMessages = 2048 };

typedef struct {
  ucp_context_h context;
  ucp_worker_h worker;
  ucp_ep_h ep;
} Side;

static void require(ucs_status_t status) {
  if (status == UCS_OK) return;
  fprintf(stderr, "instructions: a call failed with status %d\n", status);
  exit(1);
}

static Side open_side(const char* device) {
  Side side = {0};
  ucp_config_t* config = NULL;
  require(ucp_config_read(NULL, NULL, &config));
  require(ucp_config_modify(config, "NET_DEVICES", device));
  require(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, config,
                   &side.context));
  ucp_config_release(config);
  require(ucp_worker_create(side.context, &(ucp_worker_params_t){0}, &side.worker));
  return side;
}

static void connect_to(Side* from, const Side* to) {
  ucp_address_t* address = NULL;
  size_t size = 0;
  require(ucp_worker_get_address(to->worker, &address, &size));
  const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
  require(ucp_ep_create(from->worker, &params, &from->ep));
  ucp_worker_release_address(to->worker, address);
}

static void close_side(const Side* side) {
  ucp_worker_destroy(side->worker);
  ucp_cleanup(side->context);
}

static unsigned long progress_calls;

/* Polls that find nothing depend on the network, and are counted so that their share can be told. */
static void finish(void* request, const Side* side, const Side* other) {
  if (request == NULL) return;
  if (UCS_PTR_IS_ERR(request)) require(UCS_PTR_STATUS(request));
  for (unsigned polls = 1; ucp_request_check_status(request) == UCS_INPROGRESS; ++polls, ++progress_calls) {
    ucp_worker_progress(polls % 8 != 0 ? side->worker : other->worker);
  }
  ucp_request_free(request);
}

static void pass(const Side* from, const Side* to, int burst) {
  static uint64_t sent[kMostInBurst], received[kMostInBurst];
  void* sends[kMostInBurst];
  void* receives[kMostInBurst];
  const ucp_request_param_t plain = {0};
  for (int i = 0; i < burst; ++i) receives[i] = ucp_tag_recv_nbx(to->worker, &received[i], 8, 1, UINT64_MAX, &plain);
  for (int i = 0; i < burst; ++i) {
    ++sent[i];
    sends[i] = ucp_tag_send_nbx(from->ep, &sent[i], 8, 1, &plain);
  }
  /* What a waiting sender does. */
  if (burst > 1) ucp_worker_progress(from->worker);
  for (int i = 0; i < burst; ++i) {
    finish(sends[i], from, to);
    finish(receives[i], to, from);
    if (received[i] != sent[i]) require(UCS_ERR_IO_ERROR);
  }
}

static void exchange(const Side* a, const Side* b, int burst, int messages) {
  for (int done = 0; done < messages; done += 2 * burst) {
    pass(a, b, burst);
    pass(b, a, burst);
  }
}

static void idle(const Side* side, int calls) {
  for (int i = 0; i < calls; ++i, ++progress_calls) ucp_worker_progress(side->worker);
}

int main(int argc, char** argv) {
  const int burst = argc == 4 ? (int)strtol(argv[3], NULL, 10) : -1;
  if (burst < 0 || burst > kMostInBurst || (burst & (burst - 1)) != 0) {
    fprintf(stderr, "usage: instructions DEVICE DEVICE BURST, where BURST is 0 or a power of two up to %d\n",
            kMostInBurst);
    return 2;
  }
  Side a = open_side(argv[1]);
  Side b = open_side(argv[2]);
  connect_to(&a, &b);
  connect_to(&b, &a);
  exchange(&a, &b, burst != 0 ? burst : 1, kWarmUp);
  idle(&a, kWarmUp);
  progress_calls = 0;
  CALLGRIND_START_INSTRUMENTATION;
  burst != 0 ? exchange(&a, &b, burst, kMessages) : idle(&a, kMessages);
  CALLGRIND_STOP_INSTRUMENTATION;
  printf("%d %lu\n", kMessages, progress_calls);
  close_side(&a);
  close_side(&b);
  return 0;
}
