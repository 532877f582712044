// Banner(text: "Authorised use only", name: "legal") shows a text at login, from /etc/motd.d/knarr-NAME.
// `name` is optional, and tells several banners apart. Later steps get the file's path as `banner_path`.
//
//     "Banner": Wasm(path: "banner.wasm", write: ["/etc/motd.d"]),

#include <errno.h>
#include <unistd.h>

#include "knarr.h"

#define FOLDER "/etc/motd.d"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

// Written under another name first, so that a login never shows half a banner.
static void write_banner(const char *path, const char *text) {
    const char *draft = FOLDER "/.knarr.new";
    const char *end = *text && text[strlen(text) - 1] == '\n' ? "" : "\n";
    FILE *file = fopen(draft, "w");
    if (!file || fprintf(file, "%s%s", text, end) < 0 || fflush(file) || fsync(fileno(file)) || fclose(file) ||
        rename(draft, path)) {
        int cause = errno;
        unlink(draft);
        knarr_fail("cannot write %s: %s", path, strerror(cause));
    }
}

int main(void) {
    const char *request = knarr_request();
    const char *action = json_text(json_field(request, "action"));
    const char *step = json_field(request, "step");
    const char *text = json_text(json_field(step, "text"));
    const char *name = json_field(step, "name") ? json_text(json_field(step, "name")) : "banner";
    if (!text) knarr_fail("the step needs a text, as in Banner(text: \"Welcome\")");
    if (!name || strlen(name) > 64 || name[strspn(name, NAME_CHARACTERS)])
        knarr_fail("`name` takes up to 64 small letters, digits, `-` and `_`");

    // The path follows from the step, so undo needs no `data`.
    char path[128];
    snprintf(path, sizeof path, FOLDER "/knarr-%s", name);
    if (!strcmp(action, "undo")) {
        if (unlink(path) && errno != ENOENT) knarr_fail("cannot remove %s: %s", path, strerror(errno));
        printf("{\"summary\": \"no login banner in %s\"}\n", path);
        return 0;
    }
    if (!strcmp(action, "apply")) write_banner(path, text);
    printf("{\"summary\": \"login banner in %s\", \"vars\": {\"banner_path\": \"%s\"}}\n", path, path);
    return 0;
}
