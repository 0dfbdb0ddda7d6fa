/* Prometheus's text format. Every metric's name is given without its prefix, "weir_". */
#pragma once

#include <stdint.h>

#include "store/base/buffer.h"

/* Introduces the samples that follow. */
void exposition_family(struct buffer *out, const char *name, const char *type, const char *help);

/* Adds a label to those in `labels`. Any bytes will do, and no two values come out the same: a
 * percent sign, a control character and a byte that is not part of UTF-8 are written as %XX. */
void exposition_label(struct buffer *labels, const char *name, struct slice value);

void exposition_sample(struct buffer *out, const char *name, struct slice labels, uint64_t value);
void exposition_seconds(struct buffer *out, const char *name, struct slice labels,
                        uint64_t microseconds);

/* A sample with one label. */
void exposition_choice(struct buffer *out, const char *name, const char *label, const char *choice,
                       uint64_t value);

/* Each is a family of one sample. */
void exposition_counter(struct buffer *out, const char *name, uint64_t value, const char *help);
void exposition_gauge(struct buffer *out, const char *name, uint64_t value, const char *help);
void exposition_duration(struct buffer *out, const char *name, int64_t microseconds,
                         const char *help);
