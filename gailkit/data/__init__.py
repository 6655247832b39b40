"""The one sequence type that rollouts, replay draws and demonstrations share. Nothing here imports torch."""
