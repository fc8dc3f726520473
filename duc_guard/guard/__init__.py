"""What a guard is and does: its folder, the gate, the edits and the backstop."""
