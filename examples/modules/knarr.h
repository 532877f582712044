// The module protocol for C: reads the request, and finds and decodes its fields.
// Knarr writes the request, so it is well-formed JSON.
#ifndef KNARR_H
#define KNARR_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __wasm__
// Runs a program that the manifest grants with `run:`, and returns its exit status. Each word of `argv` ends in a zero
// byte. `*output_len` is the room at `output` on entry, and the full length of the program's output on return.
__attribute__((import_module("knarr"), import_name("run")))
int knarr_run(const char *argv, size_t argv_len, const char *input, size_t input_len, char *output, size_t *output_len);
#endif

// Logs a line and fails the step.
__attribute__((format(printf, 1, 2))) static inline _Noreturn void knarr_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

// The request, which is one line.
static inline const char *knarr_request(void) {
    char *line = NULL;
    size_t room = 0;
    if (getline(&line, &room, stdin) < 0) knarr_fail("there is no request on standard input");
    return line;
}

// The first of the characters `stops` that is outside every string, list and object.
static inline const char *json_seek(const char *at, const char *stops) {
    for (int depth = 0; *at && (depth > 0 || !strchr(stops, *at)); at++) {
        if (*at == '{' || *at == '[') depth++;
        if (*at == '}' || *at == ']') depth--;
        if (*at == '"')
            for (at++; *at != '"'; at++) at += *at == '\\';
    }
    return at;
}

// The value of a field of `object`, or NULL if there is no such field or no object.
static inline const char *json_field(const char *object, const char *name) {
    if (!object || *object != '{') return NULL;
    size_t length = strlen(name);
    for (const char *at = object; *at == '{' || *at == ','; at = json_seek(at + 1, ",}")) {
        const char *key = at + 1 + strspn(at + 1, " ");
        if (*key == '"' && !strncmp(key + 1, name, length) && key[length + 1] == '"') {
            const char *value = json_seek(key, ":") + 1;
            return value + strspn(value, " ");
        }
    }
    return NULL;
}

// A string's text, or NULL if `value` is no string. Knarr uses \u for control characters only.
static inline char *json_text(const char *value) {
    if (!value || *value != '"') return NULL;
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    char *text = malloc(strlen(value)), *out = text;
    if (!text) knarr_fail("out of memory");
    for (value++; *value != '"'; value++) {
        if (*value != '\\') {
            *out++ = *value;
        } else if (*++value == 'u') {
            *out++ = (char)strtol((char[]){value[3], value[4], 0}, NULL, 16);
            value += 4;
        } else {
            const char *letter = strchr(letters, *value);
            *out++ = letter ? controls[letter - letters] : *value;
        }
    }
    *out = 0;
    return text;
}

#endif
