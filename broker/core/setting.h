/* The settings table: all that the file, the flags, CONFIG and --help know about a setting. */
#pragma once

#include "broker/core/config.h"
#include "store/base/buffer.h"

struct setting;

struct setting_type {
    /* Changes nothing if it fails. The error never quotes `text`, which may be a secret. */
    bool (*parse)(const struct setting *setting, struct config *config, struct slice text,
                  struct error *error);
    /* Appends text from which `parse` restores the value. */
    void (*format)(const struct setting *setting, const struct config *config, struct buffer *out);
    void (*close)(const struct setting *setting, struct config *config); /* optional */
    bool many_words; /* if so, `text` is the words with spaces between them */
    /* Optional, for a directive whose words must stay apart: takes them in place of `parse`.
     * `place` reads like "weir.conf, line 7". */
    void (*add_line)(struct config *config, const struct slice *words, size_t count,
                     const char *place);
};

enum setting_flag {
    SETTING_CHANGEABLE = 1 << 0,  /* by CONFIG SET */
    SETTING_ACCUMULATES = 1 << 1, /* at start-up, a repeat adds its words and "" clears them */
    SETTING_SECRET = 1 << 2,      /* its value is never logged or echoed, and is wiped from argv */
    SETTING_HAS_COMMAND = 1 << 3, /* which changes it, unknown to its origin; empty by default */
};

struct setting {
    const char *name; /* lower case */
    const struct setting_type *type;
    const char *initial; /* the default; NULL for a directive that has no value to show */
    const char *description;
    size_t offset; /* of its field in struct config */
    unsigned flags;
    int64_t min, max;           /* of a number; `min` is also the least size of a text */
    const char *const *choices; /* in the order of their enum, ended by NULL */
    const char *alias;
};

/* The types, each with the field that it fills. */
extern const struct setting_type setting_integer;     /* int64_t */
extern const struct setting_type setting_octal;       /* int64_t */
extern const struct setting_type setting_bytes;       /* int64_t; takes units such as mb */
extern const struct setting_type setting_data_memory; /* int64_t; also takes a percentage */
extern const struct setting_type setting_threads;     /* int64_t; also takes "auto" */
extern const struct setting_type setting_boolean;     /* bool */
extern const struct setting_type setting_choice;      /* int */
extern const struct setting_type setting_text;        /* char * */
extern const struct setting_type setting_words;       /* struct words */
extern const struct setting_type setting_save_points; /* char * */

/* These know their fields. */
extern const struct setting_type setting_output_limits;
extern const struct setting_type setting_client_memory;
extern const struct setting_type setting_event_classes;
extern const struct setting_type setting_disabled_commands;
extern const struct setting_type setting_include; /* the loader acts on it */
extern const struct setting_type setting_ignored;
extern const struct setting_type setting_unsupported; /* has none: takes only its default */

/* For the rows of a list. */
#define FIELD(member) .offset = offsetof(struct config, member)
#define CHANGEABLE .flags = SETTING_CHANGEABLE

struct setting_list {
    const struct setting *items;
    size_t count;
};

extern const struct setting_list weir_settings, access_settings, tls_settings, monitoring_settings;
extern const struct setting_list replication_settings, ignored_settings, unsupported_settings;

/* Numbers the settings of all the lists. */
size_t setting_count(void);
const struct setting *setting_at(size_t index);
size_t setting_index(const struct setting *setting);

static inline struct setting_origin *setting_origin(const struct setting *setting,
                                                    const struct config *config)
{
    return &config->origins[setting_index(setting)];
}

/* Takes a name or an alias in any letter case. Returns NULL if it is unknown. */
const struct setting *setting_find(struct slice name);

/* Whether NAME-file, WEIR_NAME and WEIR_NAME_FILE can give its value too. */
static inline bool setting_is_single_secret(const struct setting *setting)
{
    return setting->flags & SETTING_SECRET && setting->initial && !setting->type->many_words;
}

#define SECRET_FILE_SUFFIX "-file"

/* Finds requirepass, given requirepass-file. Returns NULL for any other kind of name. */
const struct setting *setting_find_by_secret_file(struct slice name);

/* As the type's `parse`, for text from outside. */
bool setting_parse(const struct setting *setting, struct config *config, struct slice text,
                   struct error *error);
