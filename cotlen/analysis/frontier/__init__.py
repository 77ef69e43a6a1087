"""Every policy that a file can replay, by accuracy, tokens and latency, and the best one at a given cost."""
