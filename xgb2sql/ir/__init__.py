"""What a model computes, as frozen types that know nothing of files, options or dialects."""
