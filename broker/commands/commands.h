/* The command families. Each array ends with a NULL name. */
#pragma once

#include "broker/core/command.h"

extern const struct command connection_commands[];
extern const struct command token_commands[];
extern const struct command client_commands[];
extern const struct command server_commands[];
extern const struct command persistence_commands[];
extern const struct command backup_commands[];
extern const struct command config_commands[];
extern const struct command info_commands[];
extern const struct command introspection_commands[];
extern const struct command key_commands[];
extern const struct command key_move_commands[];
extern const struct command key_search_commands[];
extern const struct command dump_commands[];
extern const struct command expire_commands[];
extern const struct command object_commands[];
extern const struct command memory_commands[];
extern const struct command sort_commands[];
extern const struct command transaction_commands[];
extern const struct command pubsub_commands[];
extern const struct command string_commands[];
extern const struct command string_edit_commands[];
extern const struct command string_lcs_commands[];
extern const struct command bitmap_commands[];
extern const struct command bitfield_commands[];
extern const struct command hyperloglog_commands[];
extern const struct command list_commands[];
extern const struct command list_pop_commands[];
extern const struct command hash_commands[];
extern const struct command set_commands[];
extern const struct command set_algebra_commands[];
extern const struct command stream_commands[];
extern const struct command stream_read_commands[];
extern const struct command stream_group_commands[];
extern const struct command stream_pending_commands[];
extern const struct command stream_info_commands[];
extern const struct command stream_consume_commands[];
extern const struct command stream_follow_commands[];
extern const struct command zset_commands[];
extern const struct command zset_range_commands[];
extern const struct command zset_pop_commands[];
extern const struct command zset_algebra_commands[];
extern const struct command stream_policy_commands[];
extern const struct command stream_delete_commands[];
extern const struct command stream_producer_commands[];
extern const struct command stream_retain_commands[];
extern const struct command delay_commands[];
extern const struct command lease_commands[];
extern const struct command slow_commands[];
extern const struct command acl_commands[];
extern const struct command slowlog_commands[];
extern const struct command latency_commands[];
extern const struct command monitor_commands[];
extern const struct command metrics_commands[];
