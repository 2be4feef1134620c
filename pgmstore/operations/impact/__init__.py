"""`Impact`, and the other comparison of two models' answers, which `jobs replay` makes."""
