"""Pure decisions: tokens, reflections, policy, scores and the loop. Internal."""
