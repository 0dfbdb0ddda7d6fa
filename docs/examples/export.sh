#!/bin/bash
# Exports hashes with redis-cli: --scan lists the keys, and --csv prints each reply as a row.
# Quotes and bytes outside ASCII come out as backslash escapes, which spreadsheets do not undo.
set -euo pipefail

cli() {
    redis-cli -u "${WEIR_URL:-redis://127.0.0.1:6379}" "$@"
}

cli >/dev/null <<'END'
HSET example:product:1 name "Tea, green" price 4.50
HSET example:product:2 name Milk price 1.20
HSET example:product:3 name Sugar price 0.99
END

echo name,price
# A scan has no order, and may list a key twice.
cli --scan --pattern 'example:product:*' | sort -u | while IFS= read -r key; do
    cli --csv HMGET "$key" name price
done

# Output:
# name,price
# "Tea, green","4.50"
# "Milk","1.20"
# "Sugar","0.99"
