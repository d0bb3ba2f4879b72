"""The schemas, and the final keys of a record that is laid out by one."""
