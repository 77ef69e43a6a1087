format: jb-book
root: book/index
parts:
  - caption: The controlled study
    numbered: 1
    chapters:
      - file: notebooks/01_introduction
      - file: notebooks/02_task
      - file: notebooks/02a_playground
      - file: notebooks/03_scaling
      - file: notebooks/04_triangle
      - file: notebooks/05_loops
      - file: notebooks/06_self_correction
      - file: notebooks/07_best_length
      - file: notebooks/08_checks
      - file: notebooks/08a_long_chains
      - file: notebooks/09_your_task
      - file: notebooks/10_rl
  - caption: Real LLMs
    numbered: 1
    chapters:
      - file: notebooks/11_llms
      - file: notebooks/12_is_the_u_real
      - file: notebooks/13_voting
      - file: notebooks/14_grpo
      - file: notebooks/15_reasoning_models
  - caption: How it works
    numbered: 1
    chapters:
      - file: notebooks/16_model
      - file: notebooks/17_decoding
      - file: notebooks/18_policy_update
      - file: notebooks/19_vote
  - caption: The theory
    numbered: 1
    chapters:
      - file: notebooks/20_optimal_length
      - file: notebooks/21_scaling_laws
      - file: notebooks/22_bandit
      - file: notebooks/23_general_errors
      - file: notebooks/24_random_errors
      - file: notebooks/25_explorer
      - file: notebooks/26_errata
      - file: notebooks/28_theory_on_models
  - caption: Verdicts
    numbered: 1
    chapters:
      - file: notebooks/30_scorecard
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/install
      - file: book/paper_map
      - file: book/related
      - file: book/teaching
  - caption: Manual
    chapters:
      - file: book/manual/commands
      - file: book/manual/analyze
      - file: book/manual/budget
      - file: book/manual/deploy
      - file: book/manual/formats
      - file: book/manual/samples
      - file: book/manual/grading
      - file: book/manual/methods
      - file: book/manual/sampling
      - file: book/manual/training
      - file: book/manual/rl
      - file: book/manual/hardware
      - file: book/manual/api
      - file: book/manual/storage
      - file: book/manual/speed
      - file: book/manual/limits
      - file: book/manual/architecture
