"""`compress`: the smallest copy of a network that is still proved close to it."""
