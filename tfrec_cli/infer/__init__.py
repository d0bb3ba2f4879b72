"""Working out what records hold, where no manifest says or the user says otherwise."""
