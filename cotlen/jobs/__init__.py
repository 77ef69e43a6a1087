"""Jobs, each of which produces one table of a study, and the scheduler that runs them."""
