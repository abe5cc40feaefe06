"""Networks that predict where a hanging cloth can be grasped, and the policy that uses them."""
