# All eight KLUE domains, from the hub, against Kakao's Kanana-2.
study: compression
baselines: [kanana-2]
corpus: klue
limit_per_domain: 1000
include_morphological: true
