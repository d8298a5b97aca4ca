"""A loader that takes a fixed time for each row and almost no CPU. It prints its row count."""

import sys
import time

if __name__ == "__main__":
    seconds_per_row, rows = float(sys.argv[1]), 0
    while lines := sys.stdin.buffer.readlines(256 * 1024):
        count = sum(line.startswith(b'{"type":"RECORD"') for line in lines)
        rows += count
        time.sleep(count * seconds_per_row)
    print(rows)
