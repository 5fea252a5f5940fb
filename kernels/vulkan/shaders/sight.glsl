// The table of include/sparse-attention.h, and the parameters that both shaders of a `Choice` get.

layout(push_constant) uniform Parameters {
    // The slice of the batch that is scored.
    uint firstToken;
    uint endToken;
    uint budget;
    uint block;
    uint scoresWidth;
    uint width;
    // Where the slice's scores start in the result.
    uint scores;
} p;

layout(binding = 1) readonly buffer Table { uint table[]; };

struct Sight {
    uint blocks;
    uint keys;
    uint members;
    uint recent;
    uint recentCount;
};

Sight sightOf(uint token) {
    const uint at = 5 * token;
    return Sight(table[at], table[at + 1], table[at + 2], table[at + 3], table[at + 4]);
}

uint scoresOf(uint token) { return p.scores + (token - p.firstToken) * p.scoresWidth; }
