// A WASM module for tests. It does what its step's `op` says to `a` and `b`, and answers with the var `result`.
// It succeeds even when that fails, so only Knarr can fail the step.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../examples/modules/knarr.h"

static char result[4096] = "ok";

static int put(const char *path, int flags, const char *text) {
    int file = open(path, O_WRONLY | O_CREAT | flags);
    return file < 0 || write(file, text, strlen(text)) < 0;
}

static int get(const char *path) {
    int file = open(path, O_RDONLY);
    memset(result, 0, sizeof result);
    return file < 0 || read(file, result, sizeof result - 1) < 0;
}

static int list(const char *path) {
    DIR *folder = opendir(path);
    *result = 0;
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name != '.') strcat(result, entry->d_name);
    return !folder;
}

// Through a descriptor of the subfolder, which must be held as tightly as the grant itself.
static int put_below(const char *folder, const char *name) {
    return openat(open(folder, O_RDONLY | O_DIRECTORY), name, O_WRONLY | O_CREAT) < 0;
}

// `words` are separated by `|`. The result is the status, the output's length and its first eight bytes.
static int run(char *words, const char *input) {
    size_t length = strlen(words) + 1, room = 8;
    char output[9] = "";
    for (char *bar; (bar = strrchr(words, '|'));) *bar = 0;
    int status = knarr_run(words, length, input, strlen(input), output, &room);
    return snprintf(result, sizeof result, "%d %zu %s", status, room, output) < 0;
}

int main(void) {
    const char *request = knarr_request(), *step = json_field(request, "step");
    char *op = json_text(json_field(step, "op")), *a = json_text(json_field(step, "a"));
    char *b = json_text(json_field(step, "b"));
    const struct timespec epoch[2] = {{0}};
    int failed = 0;
#define ON(name) if (!strcmp(op, name))
    ON("write") failed = put(a, O_TRUNC, b);
    ON("create") failed = put(a, O_EXCL, b);
    ON("append") failed = put(a, O_APPEND, b);
    ON("write below") failed = put_below(a, b);
    ON("read") failed = get(a);
    ON("list") failed = list(a);
    ON("mkdir") failed = mkdir(a, 0777);
    ON("rmdir") failed = rmdir(a);
    ON("unlink") failed = unlink(a);
    ON("rename") failed = rename(a, b);
    ON("link") failed = link(a, b);
    ON("symlink") failed = symlink(a, b);
    ON("touch") failed = utimensat(AT_FDCWD, a, epoch, 0);
    ON("touch open") failed = futimens(open(a, O_RDONLY), epoch);
    ON("sleep") failed = sleep(atoi(a));
    ON("poll") failed = poll((struct pollfd[]){{.fd = 0, .events = POLLIN}}, 1, 3600 * 1000) != 1;
    ON("environment") snprintf(result, sizeof result, "%s", getenv("PATH") ? "inherited" : "empty");
    ON("run") failed = run(a, b);
    ON("flood") for (;;) write(atoi(a), result, sizeof result);
    ON("balloon") for (void *volatile more;;) more = malloc(1 << 20), (void)more;
    ON("fail") knarr_fail("%s", request);
    ON("print") return fputs(a, stdout) < 0;
    printf("{\"vars\": {\"result\": \"%s\"}}", failed ? strerror(errno) : result);
    return 0;
}
