"""The recipe of Rocha et al. (2022): POD of the scaled field, and a quadratic model in time."""
