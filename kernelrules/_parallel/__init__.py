"""Work shared among threads, or among the places that hold rows."""
