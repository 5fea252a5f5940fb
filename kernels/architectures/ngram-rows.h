// The rows of Flash-Next's n-gram table that a token reads. A hash of the token and those before it picks each.
#pragma once

#include "llama-model.h"
#include "row-pool.h"

namespace engine {

/** Appends the rows for `token`. `earlier` are the tokens before it, the oldest first, with -1 where there is none. */
void add_ngram_rows(const llama_hparams& hparams, const llama_token* earlier, llama_token token, RowList& rows);

/** Starts reading rows from the file, if the table has been left there. */
void prefetch_ngram_rows(const llama_model& model, const RowList& rows);

}  // namespace engine
