"""The learners that compete with the network. Each gives a column of capped RUL from trends and age."""
