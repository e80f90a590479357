"""The learners that compete with the network. Most give a column of capped RUL from trends and age."""
