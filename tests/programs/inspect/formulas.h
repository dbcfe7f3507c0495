#ifndef FORMULAS_H
#define FORMULAS_H
#define SCALE 0.5f
#define FROM_HEADER (TILE * \
                     2)
#endif
