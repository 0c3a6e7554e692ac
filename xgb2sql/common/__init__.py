"""What every layer needs: errors, words for messages, and safe files."""
