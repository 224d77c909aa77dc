"""What a lesson's kernel needs: set-up, a scratch folder, checkpoints and ranks."""
