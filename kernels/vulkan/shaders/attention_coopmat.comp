#version 450
#define COOPMAT
#include "attention.glsl"
