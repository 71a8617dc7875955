"""Which records come in which order. It is arithmetic: no thread is started here, and no file is opened."""
