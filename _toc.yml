format: jb-book
root: book/index
parts:
  - caption: The controlled study
    numbered: 1
    chapters:
      - file: notebooks/01_introduction
      - file: notebooks/02_task
      - file: notebooks/03_playground
      - file: notebooks/04_scaling
      - file: notebooks/05_triangle
      - file: notebooks/06_loops
      - file: notebooks/07_self_correction
      - file: notebooks/08_best_length
      - file: notebooks/09_checks
      - file: notebooks/10_long_chains
      - file: notebooks/11_your_task
      - file: notebooks/12_rl
  - caption: Real LLMs
    numbered: 1
    chapters:
      - file: notebooks/13_llms
      - file: notebooks/14_is_the_u_real
      - file: notebooks/15_voting
      - file: notebooks/16_grpo
      - file: notebooks/17_reasoning_models
  - caption: How it works
    numbered: 1
    chapters:
      - file: notebooks/18_model
      - file: notebooks/19_decoding
      - file: notebooks/20_policy_update
      - file: notebooks/21_vote
  - caption: The theory
    numbered: 1
    chapters:
      - file: notebooks/22_optimal_length
      - file: notebooks/23_scaling_laws
      - file: notebooks/24_bandit
      - file: notebooks/25_general_errors
      - file: notebooks/26_random_errors
      - file: notebooks/27_explorer
      - file: notebooks/28_errata
      - file: notebooks/29_theory_on_models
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
