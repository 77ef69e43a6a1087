"""The programs that sample one request on an engine that continues token ids."""
