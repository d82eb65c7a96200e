// A process for `sluice top` and `sluice tune` to look at: two workers, the first of which is named by argv[1].
// It obeys lines of "COMMAND NUMBER", answers each with "done", and makes no progress in between.
// With argv[2], it first becomes that user, which also makes it undumpable.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

static ucp_worker_h workers[2];
static const ucp_request_param_t plain;
static char out[1 << 20], in[1 << 20];

static void require(int fine) {
  if (!fine) abort();
}

static void finish(void* request) {
  require(!UCS_PTR_IS_ERR(request));
  if (request == NULL) return;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) {
    ucp_worker_progress(workers[0]);
    ucp_worker_progress(workers[1]);
  }
  ucp_request_free(request);
}

static ucp_ep_h connect_workers(const char* name) {
  const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
  ucp_context_h context = NULL;
  require(ucp_init(&features, NULL, &context) == UCS_OK);
  for (int i = 0; i < 2; ++i) {
    const ucp_worker_params_t named = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME, .name = i == 0 ? name : "second"};
    require(ucp_worker_create(context, &named, &workers[i]) == UCS_OK);
  }
  ucp_worker_attr_t second = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  require(ucp_worker_query(workers[1], &second) == UCS_OK);
  const ucp_ep_params_t to = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = second.address};
  ucp_ep_h ep = NULL;
  require(ucp_ep_create(workers[0], &to, &ep) == UCS_OK);
  return ep;
}

int main(int argc, char** argv) {
  require(argc == 2 || (argc == 3 && setuid(atoi(argv[2])) == 0));
  ucp_ep_h ep = connect_workers(argv[1]);
  char command[16];
  for (size_t number = 0; scanf("%15s %zu", command, &number) == 2; puts("done"), fflush(stdout)) {
    // "flood" never ends.
    for (int more = strcmp(command, "send") == 0 || strcmp(command, "flood") == 0; more; more = command[0] == 'f') {
      void* receive = ucp_tag_recv_nbx(workers[1], in, number, 0, 0, &plain);
      finish(ucp_tag_send_nbx(ep, out, number, 0, &plain));
      finish(receive);
    }
    if (strcmp(command, "describe") == 0) ucp_ep_print_info(ep, stdout);
    if (strcmp(command, "fork") == 0 && fork() == 0) _exit(getchar() == EOF);
  }
  _exit(0);
}
