# Each study's columns, and where their values stand in a report's results.
# TOKENIZER chooses the row, and END is low or high. A column without its DOMAIN is their sum.
compression:
  tokens: metrics.TOKENIZER.DOMAIN.tokens
  tokens.{DOMAIN}: metrics.TOKENIZER.DOMAIN.tokens
  bytes_per_token.{DOMAIN}: metrics.TOKENIZER.DOMAIN.bytes_per_token
  fertility.{DOMAIN}: metrics.TOKENIZER.DOMAIN.fertility
  lossless_share.{DOMAIN}: metrics.TOKENIZER.DOMAIN.lossless_share
  # On a baseline's row: what the candidate saves against it.
  macro_reduction_percent: comparisons.TOKENIZER.macro_reduction_percent
  macro_reduction_percent.{END}: comparisons.TOKENIZER.interval.END
  weighted_reduction_percent: comparisons.TOKENIZER.weighted_reduction_percent
  weighted_reduction_percent.{END}: comparisons.TOKENIZER.weighted_interval.END
training:
  tokenizer_sha256: sha256
  tokenizer_vocab_size: vocab_size
  held_out_tokens: held_out.DOMAIN.tokens
  held_out_bytes_per_token.{DOMAIN}: held_out.DOMAIN.bytes_per_token
  unseen_share: unseen_share
  # On a baseline's row: what the trained tokenizer saves against it.
  reduction_percent.{DOMAIN}: held_out.DOMAIN.against.TOKENIZER.reduction_percent
  reduction_percent.{DOMAIN}.{END}: held_out.DOMAIN.against.TOKENIZER.interval.END
vocabulary:
  verdict: tokenizers.TOKENIZER.verdict.status
  letters_with_token.{ALPHABET}: tokenizers.TOKENIZER.letters.ALPHABET.with_token
  multiword: tokenizers.TOKENIZER.multiword
  partial_character: tokenizers.TOKENIZER.partial_character
  unreachable: tokenizers.TOKENIZER.unreachable
  markup: tokenizers.TOKENIZER.markup
  boilerplate: tokenizers.TOKENIZER.boilerplate
  unused: tokenizers.TOKENIZER.unused
  tokens_per_emoji: tokenizers.TOKENIZER.tokens_per_emoji
  prefix_break_percent: tokenizers.TOKENIZER.prefix_break_percent
  morpheme_boundary_percent: tokenizers.TOKENIZER.morpheme_boundary_percent
adaptation:
  bits_per_byte_before.{DOMAIN}: bits_per_byte.DOMAIN.before
  bits_per_byte_after.{DOMAIN}: bits_per_byte.DOMAIN.after
  change_percent.{DOMAIN}: bits_per_byte.DOMAIN.change_percent
  change_percent.{DOMAIN}.{END}: bits_per_byte.DOMAIN.interval.END
  tokens_saved_percent.{DOMAIN}: bits_per_byte.DOMAIN.tokens_saved_percent
  parameters_before: rows.parameters_before
  parameters_after: rows.parameters_after
audit:
  verdict: tokenizers.TOKENIZER.verdict.status
  lost_percent: tokenizers.TOKENIZER.loss.lost_percent
  tokens_per_letter: tokenizers.TOKENIZER.tokens_per_letter
  truncated_percent: tokenizers.TOKENIZER.truncated_percent
  recommended_max_length: tokenizers.TOKENIZER.recommended_max_length
structure:
  token_count: streams.TOKENIZER.token_structure.token_count
  unigram_entropy_bits: streams.TOKENIZER.token_structure.unigram_entropy_bits
  cross_entropy_bits: streams.TOKENIZER.held_out.cross_entropy_bits
  bits_per_byte: streams.TOKENIZER.held_out.bits_per_byte
  bits_per_byte.{END}: streams.TOKENIZER.held_out.bits_per_byte_interval.END
  bits_per_byte_over_first: streams.TOKENIZER.held_out.bits_per_byte_over_first
  bits_per_byte_over_first.{END}: streams.TOKENIZER.held_out.bits_per_byte_over_first_interval.END
  renyi_efficiency: streams.TOKENIZER.vocabulary.renyi_efficiency
  documents: shard.documents
  duplicate_percent: shard.duplicate_percent
serialization:
  input_tokens: totals.input_tokens
  truncated_questions: totals.truncated_questions
  answer_in_head_percent: answer_in_head.percent
  answer_in_head_percent.{END}: answer_in_head.interval.END
  max_change: proof.max_change
alignment:
  entities: counts.entities
  entities_lost: counts.entities_lost
  ceiling_f1_percent: ceiling.f1_percent
  ceiling_f1_percent.{END}: ceiling.interval.END
  f1_change_points: experiment.f1_change_points
  f1_change_points.{END}: experiment.interval.END
