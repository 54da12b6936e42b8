/* llama_logits FILE TOKEN...: writes llama.cpp's f32 logits after each token, and then one more row
 * that has a 1 for each token that ends a generation. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** words) {
  ggml_backend_dev_t no_gpus[] = {NULL};
  struct llama_model_params loading = llama_model_default_params();
  loading.devices = no_gpus;
  struct llama_model* model = llama_model_load_from_file(words[1], loading);
  if (model == NULL) {
    return 1;
  }
  struct llama_context_params options = llama_context_default_params();
  options.n_threads = options.n_threads_batch = 1;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  options.type_k = options.type_v = GGML_TYPE_F32;
  struct llama_context* context = llama_init_from_model(model, options);
  const struct llama_vocab* vocabulary = llama_model_get_vocab(model);
  const int size = llama_vocab_n_tokens(vocabulary);
  for (int i = 2; i < count; ++i) {
    llama_token token = (llama_token)strtol(words[i], NULL, 10);
    if (context == NULL || llama_decode(context, llama_batch_get_one(&token, 1)) != 0) {
      return 1;
    }
    fwrite(llama_get_logits_ith(context, -1), sizeof(float), (size_t)size, stdout);
  }
  for (llama_token token = 0; token < size; ++token) {
    const float ends = llama_vocab_is_eog(vocabulary, token) ? 1 : 0;
    fwrite(&ends, sizeof ends, 1, stdout);
  }
  return 0;
}
