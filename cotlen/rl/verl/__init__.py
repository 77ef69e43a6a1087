"""Training on verl: recipes, job directories, and a launcher that keeps the job on this machine."""
