"""One function for each command: frozen options in, a result out. Nothing here prints or exits."""
