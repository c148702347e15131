"""The verbs that need no study. Those that need one are the methods of `Study`."""
