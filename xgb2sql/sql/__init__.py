"""From a job to SQL text. What differs between engines is asked of the job's dialect."""
