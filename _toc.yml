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
      - file: notebooks/11_stronger_models
      - file: notebooks/12_your_task
      - file: notebooks/13_rl
  - caption: Real LLMs
    numbered: 1
    chapters:
      - file: notebooks/14_llms
      - file: notebooks/15_is_the_u_real
      - file: notebooks/16_voting
      - file: notebooks/17_grpo
      - file: notebooks/18_reasoning_models
  - caption: How it works
    numbered: 1
    chapters:
      - file: notebooks/19_model
      - file: notebooks/20_decoding
      - file: notebooks/21_policy_update
      - file: notebooks/22_vote
  - caption: The theory
    numbered: 1
    chapters:
      - file: notebooks/23_optimal_length
      - file: notebooks/24_scaling_laws
      - file: notebooks/25_bandit
      - file: notebooks/26_general_errors
      - file: notebooks/27_random_errors
      - file: notebooks/28_explorer
      - file: notebooks/29_errata
      - file: notebooks/30_theory_on_models
  - caption: Verdicts
    numbered: 1
    chapters:
      - file: notebooks/31_scorecard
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
