"""`hr.Loader`: its options, its place in the epoch, and the stages that it runs."""
