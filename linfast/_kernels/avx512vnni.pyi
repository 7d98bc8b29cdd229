from linfast._kernels.baseline import *  # noqa: F403
